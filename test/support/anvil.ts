import { resolve } from "node:path"
import { x402Facilitator } from "@x402/core/facilitator"
import { PERMIT2_ADDRESS, toFacilitatorEvmSigner, x402UptoPermit2ProxyAddress } from "@x402/evm"
import { ExactEvmScheme } from "@x402/evm/exact/facilitator"
import { ExactEvmSchemeV1 } from "@x402/evm/exact/v1/facilitator"
import { UptoEvmScheme } from "@x402/evm/upto/facilitator"
import { createTestClient, defineChain, http, nonceManager, publicActions, walletActions } from "viem"
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts"
import { compiledContracts } from "./anvil-contracts.ts"
import { launch, standIn } from "./hosts.ts"

export const NETWORK = "eip155:8453"
export const USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
export const USDC_DOMAIN = { name: "USD Coin", version: "2", chainId: 8453, verifyingContract: USDC }

/** Anvil's own accounts will not do: SpendGate blocks them. */
export const newAccount = (options) => privateKeyToAccount(generatePrivateKey(), options)

/** A local chain with Base's id and our token at USDC's address, and the official facilitator on it. */
export const startChain = async () => {
  const { Token, NonceBook, UptoProxy } = await compiledContracts()
  // With one slot an epoch, a block is final once two more follow it.
  const flags = "--host 127.0.0.1 --port 0 --chain-id 8453 --accounts 0 --slots-in-an-epoch 1".split(" ")
  const anvil = launch(flags, {}, resolve("node_modules/@foundry-rs/anvil/bin.mjs"))
  const stop = () => {
    anvil.child.kill()
    return anvil.exited
  }
  process.once("exit", stop)
  const url = `http://${(await anvil.printed(/Listening on (\S+)\n/))[1]}`

  const relayer = newAccount({ nonceManager })
  const client = createTestClient({
    mode: "anvil",
    account: relayer,
    chain: defineChain({
      id: 8453,
      name: "anvil",
      nativeCurrency: { name: "Ether", symbol: "ETH", decimals: 18 },
      rpcUrls: { default: { http: [url] } },
    }),
    transport: http(url, { timeout: 60_000 }),
    pollingInterval: 25,
    cacheTime: 0,
  })
    .extend(publicActions)
    .extend(walletActions)
  await client.setBalance({ address: relayer.address, value: 10n ** 21n })
  await client.setCode({ address: USDC, bytecode: `0x${Token.evm.deployedBytecode.object}` })
  await client.setCode({ address: PERMIT2_ADDRESS, bytecode: `0x${NonceBook.evm.deployedBytecode.object}` })
  await client.setCode({ address: x402UptoPermit2ProxyAddress, bytecode: `0x${UptoProxy.evm.deployedBytecode.object}` })

  // One at a time, since a transaction that fails its gas estimate would leave a gap in the relayer's nonces.
  let queue = Promise.resolve()
  const writeContract = (call) => {
    const sent = queue.then(() => client.writeContract(call))
    queue = sent.catch(() => {})
    return sent
  }
  const send = async (address, { abi }, functionName, args) => {
    const hash = await writeContract({ address, abi, functionName, args })
    await client.waitForTransactionReceipt({ hash })
    return hash
  }
  const token = (functionName, ...args) => send(USDC, Token, functionName, args)

  return {
    url,
    client,
    stop,
    send,
    token,
    relayer: relayer.address,
    usePermit2Nonce: (owner, nonce) => send(PERMIT2_ADDRESS, NonceBook, "use", [owner, nonce]),
    /** In atomic units. */
    balanceOf: async (address) =>
      Number(await client.readContract({ address: USDC, abi: Token.abi, functionName: "balanceOf", args: [address] })),
    /** A new account that holds $100 of the token, and no gas. */
    buyer: async () => {
      const account = newAccount()
      await token("mint", account.address, 100_000_000n)
      return account
    },
    /** Makes the latest block final. */
    finalize: () => client.mine({ blocks: 2, interval: 0 }),
    /** Runs `body` that much later by the chain's clock, then undoes it all: clients sign by the wall clock. */
    later: async (seconds, body) => {
      const id = await client.snapshot()
      try {
        await client.increaseTime({ seconds })
        await client.mine({ blocks: 1 })
        return await body()
      } finally {
        await client.revert({ id })
        nonceManager.reset({ address: relayer.address, chainId: 8453 })
      }
    },
    facilitator: (options) => {
      const signer = toFacilitatorEvmSigner({ ...client, writeContract, address: relayer.address }, options)
      return new x402Facilitator()
        .register(NETWORK, new ExactEvmScheme(signer))
        .register(NETWORK, new UptoEvmScheme(signer))
        .registerV1("base", new ExactEvmSchemeV1(signer))
    },
  }
}

/**
 * Serves a facilitator's three routes. Each function pushed onto `mishaps` stands in for one settle: it is given the real
 * one to run or not, and the HTTP response.
 */
export const serveFacilitator = async (facilitator) => {
  const mishaps = []
  const server = await standIn((request, response) => {
    if (request.url === "/supported") return facilitator.getSupported()
    const { paymentPayload, paymentRequirements } = JSON.parse(request.body)
    if (request.url === "/verify") return facilitator.verify(paymentPayload, paymentRequirements)
    const settle = () => facilitator.settle(paymentPayload, paymentRequirements)
    return (mishaps.shift() ?? settle)(settle, response)
  })
  return { ...server, mishaps, settles: () => server.requests.filter(({ url }) => url === "/settle").length }
}
