// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// Just enough of an EIP-3009 dollar token. It is placed with anvil_setCode, so it has no constructor.
/// The facilitator derives its reasons from the revert texts.
contract Token {
    string public constant name = "USD Coin";
    string public constant version = "2";

    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(bytes32 => bool)) public authorizationState;
    // Read by clients that prepare a Permit2 payment.
    mapping(address => uint256) public nonces;
    mapping(address => mapping(address => uint256)) public allowance;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
    event AuthorizationCanceled(address indexed authorizer, bytes32 indexed nonce);

    function mint(address to, uint256 value) external {
        balanceOf[to] += value;
        emit Transfer(address(0), to, value);
    }

    /// Stands for an allowance and its use.
    function take(address from, address to, uint256 value) external {
        balanceOf[from] -= value;
        balanceOf[to] += value;
        emit Transfer(from, to, value);
    }

    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce,
        uint8 v, bytes32 r, bytes32 s
    ) external {
        move(from, to, value, validAfter, validBefore, nonce, abi.encodePacked(r, s, v));
    }

    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce,
        bytes memory signature
    ) external {
        move(from, to, value, validAfter, validBefore, nonce, signature);
    }

    function cancelAuthorization(address authorizer, bytes32 nonce, bytes memory signature) external {
        bytes32 kind = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)");
        consume(authorizer, nonce, keccak256(abi.encode(kind, authorizer, nonce)), signature);
        emit AuthorizationCanceled(authorizer, nonce);
    }

    function move(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce,
        bytes memory signature
    ) private {
        require(block.timestamp > validAfter, "authorization is not yet valid");
        require(block.timestamp < validBefore, "authorization is expired");
        bytes32 kind = keccak256(
            "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
        );
        consume(from, nonce, keccak256(abi.encode(kind, from, to, value, validAfter, validBefore, nonce)), signature);
        emit AuthorizationUsed(from, nonce);
        require(balanceOf[from] >= value, "transfer amount exceeds balance");
        balanceOf[from] -= value;
        balanceOf[to] += value;
        emit Transfer(from, to, value);
    }

    function consume(address signer, bytes32 nonce, bytes32 message, bytes memory signature) private {
        require(!authorizationState[signer][nonce], "authorization is used");
        require(signature.length == 65, "invalid signature");
        (bytes32 r, bytes32 s) = abi.decode(signature, (bytes32, bytes32));
        bytes32 digest = keccak256(abi.encodePacked("\x19\x01", domainSeparator(), message));
        require(signer != address(0) && ecrecover(digest, uint8(signature[64]), r, s) == signer, "invalid signature");
        authorizationState[signer][nonce] = true;
    }

    function domainSeparator() private view returns (bytes32) {
        bytes32 kind = keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
        return keccak256(abi.encode(kind, keccak256(bytes(name)), keccak256(bytes(version)), block.chainid, address(this)));
    }
}

/// Permit2's record of used nonces, and nothing else of it.
contract NonceBook {
    mapping(address => mapping(uint256 => uint256)) public nonceBitmap;

    function use(address owner, uint256 nonce) external {
        require(nonceBitmap[owner][nonce / 256] & (1 << (nonce % 256)) == 0, "InvalidNonce");
        nonceBitmap[owner][nonce / 256] |= 1 << (nonce % 256);
    }
}

/// The calls and effects of x402's proxy for `upto` payments. The facilitator checks the signature; this does not.
contract UptoProxy {
    struct Permitted { Token token; uint256 amount; }
    struct Permit { Permitted permitted; uint256 nonce; uint256 deadline; }
    struct Witness { address to; address facilitator; uint256 validAfter; }
    struct Allowance { uint256 value; uint256 deadline; bytes32 r; bytes32 s; uint8 v; }

    function settle(Permit calldata permit, uint256 amount, address owner, Witness calldata witness, bytes calldata) public {
        require(amount <= permit.permitted.amount, "AmountExceedsPermitted");
        NonceBook(0x000000000022D473030F116dDEE9F6B43aC78BA3).use(owner, permit.nonce);
        permit.permitted.token.take(owner, witness.to, amount);
    }

    function settleWithPermit(
        Allowance calldata, Permit calldata permit, uint256 amount, address owner, Witness calldata witness,
        bytes calldata signature
    ) external {
        settle(permit, amount, owner, witness, signature);
    }
}
