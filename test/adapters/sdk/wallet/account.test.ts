import { randomBytes } from "node:crypto"
import { authorizationTypes, PERMIT2_ADDRESS, permit2WitnessTypes, x402ExactPermit2ProxyAddress } from "@x402/evm"
import { ExactEvmScheme } from "@x402/evm/exact/client"
import { wrapFetchWithPayment, x402Client } from "@x402/fetch"
import { createWalletClient, http, maxUint256, toHex, verifyMessage, verifyTypedData } from "viem"
import { mnemonicToAccount } from "viem/accounts"
import { describe, expect, it } from "vitest"
import { blockBefore } from "../../../../adapters/wire/evm/logs.ts"
import { guardWallet } from "../../../../hosts/library/x402.ts"
import { NETWORK, newAccount, USDC, USDC_DOMAIN } from "../../../support/anvil.ts"
import { failureOf, useWalletRig } from "../../../support/anvil-wallet.ts"

const rig = useWalletRig()

const PAYEE = newAccount().address
const inSeconds = (seconds) => BigInt(Math.floor(Date.now() / 1000) + seconds)

const transfer = (from, change) => ({
  domain: { ...USDC_DOMAIN },
  types: authorizationTypes,
  primaryType: "TransferWithAuthorization",
  message: {
    from,
    to: PAYEE,
    value: 250_000n,
    validAfter: 0n,
    validBefore: inSeconds(300),
    nonce: toHex(randomBytes(32)),
    ...change,
  },
})

const permit2 = (change) => ({
  domain: { name: "Permit2", chainId: 8453, verifyingContract: PERMIT2_ADDRESS },
  types: permit2WitnessTypes,
  primaryType: "PermitWitnessTransferFrom",
  message: {
    permitted: { token: USDC, amount: 250_000n },
    spender: x402ExactPermit2ProxyAddress,
    nonce: 1n,
    deadline: inSeconds(300),
    witness: { to: PAYEE, validAfter: 0n },
    ...change,
  },
})

const fields = (types) => Object.entries(types).map(([name, type]) => ({ name, type }))

const permit = (owner, change) => ({
  domain: USDC_DOMAIN,
  types: {
    Permit: fields({ owner: "address", spender: "address", value: "uint256", nonce: "uint256", deadline: "uint256" }),
  },
  primaryType: "Permit",
  message: { owner, spender: PERMIT2_ADDRESS, value: 250_000n, nonce: 0n, deadline: inSeconds(200), ...change },
})

const redeem = ({ message: { from, to, value, validAfter, validBefore, nonce } }, signature) =>
  rig.chain.token("transferWithAuthorization", from, to, value, validAfter, validBefore, nonce, signature)

describe("the guarded account", () => {
  it("stops the official client at the budget", async () => {
    const { wallet, seller, paid, counted, spends } = await rig.shopper({ limit: 0.5 })
    const pay = wrapFetchWithPayment(fetch, new x402Client().register(NETWORK, new ExactEvmScheme(wallet.account)))
    expect([(await pay(seller.url)).status, (await pay(seller.url)).status]).toEqual([200, 200])
    await expect(pay(seller.url)).rejects.toThrow("SpendGate signed nothing")
    await wallet.reconcile()
    expect([await paid(), await counted()]).toEqual([500_000, { spent: 0.5, held: 0 }])
    expect((await spends())[0]).toMatchObject({ source: "x402", merchant: seller.offer.payTo.toLowerCase() })
  })

  it("refuses raw signing", async () => {
    const { wallet, buyer, paid } = await rig.shopper()
    const { account } = wallet
    expect(Object.keys(account).filter((name) => typeof account[name] === "function")).toEqual([
      "signMessage",
      "signTransaction",
      "signTypedData",
    ])
    expect((await failureOf(account.signMessage({ message: "hello" }))).code).toBe("not_signable")
    await rig.chain.client.setBalance({ address: buyer.address, value: 10n ** 18n })
    const client = createWalletClient({ account, chain: rig.chain.client.chain, transport: http(rig.chain.url) })
    await expect(client.sendTransaction({ to: PAYEE, value: 1n })).rejects.toThrow("refuses signTransaction")
    await expect(client.signAuthorization({ contractAddress: PAYEE })).rejects.toThrow("not supported")
    expect([await paid(), await rig.chain.client.getBalance({ address: PAYEE })]).toEqual([0, 0n])
  })

  it("passes on only the methods that it is told to", async () => {
    const { account } = (await rig.shopper({ unguarded: ["signMessage"] })).wallet
    const signature = await account.signMessage({ message: "hello" })
    expect(await verifyMessage({ address: account.address, message: "hello", signature })).toBe(true)
    expect((await failureOf(account.signTransaction({ chainId: 8453, gasPrice: 1n }))).code).toBe("not_signable")
  })

  it("refuses typed data whose meaning it does not wholly know", async () => {
    const { wallet, signed, spends } = await rig.shopper()
    const { address } = wallet.account
    const good = transfer(address)
    const domain = (change) => ({ ...good, domain: { ...good.domain, ...change } })
    const reordered = authorizationTypes.TransferWithAuthorization.toReversed()
    const cases = [
      [null, "signs only"],
      [{ ...good, primaryType: "Mail" }, "signs only"],
      [{ ...good, types: { TransferWithAuthorization: reordered } }, "type definitions"],
      [{ ...good, types: undefined }, "type definitions"],
      [domain({ name: "Other" }), "type definitions"],
      [domain({ salt: toHex(1, { size: 32 }) }), "type definitions"],
      [domain({ chainId: undefined }), "domain.chainId"],
      [domain({ chainId: 1 }), "not an asset"],
      [domain({ verifyingContract: PAYEE }), "not an asset"],
      [transfer(PAYEE), "not this account"],
      [transfer(address, { value: -1n }), "message.value"],
      [transfer(address, { nonce: "0x01" }), "message.nonce"],
      [transfer(address, { validBefore: inSeconds(86_400) }), "maxLifetimeSeconds"],
      [transfer(address, { validBefore: maxUint256 }), "maxLifetimeSeconds"],
      [transfer(address, { validBefore: 1n }), "has passed"],
      [permit2({ spender: PAYEE }), "not one of x402's Permit2 proxies"],
      [{ ...permit2(), domain: USDC_DOMAIN }, "type definitions"],
      [permit(address, { spender: PAYEE }), "only to Permit2"],
      [permit(address), "held Permit2 payment"],
    ]
    for (const [typedData, reason] of cases) {
      expect(await failureOf(wallet.account.signTypedData(typedData))).toMatchObject({
        code: "not_signable",
        message: expect.stringContaining(reason),
      })
    }
    expect([signed(), await spends()]).toEqual([0, []])
  })

  it("signs what it checked, whatever becomes of the caller's object", async () => {
    const { wallet, paid } = await rig.shopper()
    const request = transfer(wallet.account.address)
    const checked = structuredClone(request)
    const signing = wallet.account.signTypedData(request)
    request.message.value = 99_000_000n
    await redeem(checked, await signing)
    expect(await paid()).toBe(250_000)
  })

  it("signs a ReceiveWithAuthorization through viem's wallet client", async () => {
    const { wallet, counted } = await rig.shopper({ rpcUrls: {} })
    const { address } = wallet.account
    const types = { ReceiveWithAuthorization: authorizationTypes.TransferWithAuthorization }
    const request = { ...transfer(address), types, primaryType: "ReceiveWithAuthorization" }
    const client = createWalletClient({ account: wallet.account, transport: http(rig.chain.url) })
    expect(await verifyTypedData({ ...request, address, signature: await client.signTypedData(request) })).toBe(true)
    expect(await counted()).toEqual({ spent: 0.25, held: 0 })
  })

  it("gives one allowance for a held Permit2 payment, and no larger", async () => {
    const { account } = (await rig.shopper()).wallet
    const { address } = account
    await account.signTypedData(permit2())
    await failureOf(account.signTypedData(permit(address, { value: 250_001n })))
    await failureOf(account.signTypedData(permit(address, { deadline: inSeconds(500) })))
    const request = permit(address)
    expect(await verifyTypedData({ ...request, address, signature: await account.signTypedData(request) })).toBe(true)
    await failureOf(account.signTypedData(permit(address)))
  })

  it("releases the hold if the key or the store fails", async () => {
    const { guard, buyer, spends, signed } = await rig.shopper()
    const broken = () => Promise.reject(new Error("out of order"))
    const faults = [
      { account: { ...buyer, signTypedData: broken } },
      { store: Object.assign(new Map(), { set: broken }) },
    ]
    for (const fault of faults)
      await expect(guard(fault).account.signTypedData(transfer(buyer.address))).rejects.toThrow("out of order")
    expect([signed(), (await spends()).map(({ status }) => status)]).toEqual([0, ["released", "released"]])
  })

  it("is blocked on a public development key", async () => {
    const account = mnemonicToAccount(`${"test ".repeat(11)}junk`)
    const { wallet } = await rig.shopper({ account })
    const denial = await failureOf(wallet.account.signTypedData(transfer(account.address)))
    expect(denial.decision.reason_codes).toEqual(["dev_wallet"])
  })
})

describe("the chain's word", () => {
  it("releases a cancelled payment once that is final", async () => {
    const { wallet, buyer } = await rig.shopper()
    const request = transfer(buyer.address)
    await wallet.account.signTypedData(request)
    const { nonce } = request.message
    const signature = await buyer.signTypedData({
      domain: USDC_DOMAIN,
      types: { CancelAuthorization: fields({ authorizer: "address", nonce: "bytes32" }) },
      primaryType: "CancelAuthorization",
      message: { authorizer: buyer.address, nonce },
    })
    await rig.chain.token("cancelAuthorization", buyer.address, nonce, signature)
    expect(await wallet.reconcile()).toMatchObject({ open: 1, problems: [] })
    await rig.chain.finalize()
    expect(await wallet.reconcile()).toMatchObject({ open: 0, released: 1 })
  })

  it("is found more than a page of blocks back", async () => {
    const { wallet, buyer } = await rig.shopper()
    const request = transfer(buyer.address)
    const signature = await wallet.account.signTypedData(request)
    await rig.chain.later(0, async () => {
      await rig.chain.client.mine({ blocks: 1100, interval: 0 })
      await redeem(request, signature)
      await rig.chain.client.mine({ blocks: 300, interval: 2 })
      expect(await wallet.reconcile()).toEqual({ settled: 1, released: 0, open: 0, problems: [] })

      const { client } = rig.chain
      const head = await client.getBlock()
      const target = await client.getBlock({ blockNumber: head.number - 200n })
      const found = await blockBefore(client, head, target.timestamp)
      expect(found.timestamp).toBeLessThanOrEqual(target.timestamp)
      expect(target.number - found.number).toBeLessThan(1000n)
    })
  })
})

it("guardWallet names a bad option", () => {
  const good = { account: newAccount(), gate: { url: "http://127.0.0.1:9", key: "sg_live_x" } }
  const cases = [
    [{ account: undefined }, "account: must be a viem local account"],
    [{ gate: { url: good.gate.url } }, "gate.key: is required"],
    [{ gate: { url: "localhost", key: "k" } }, "gate.url: must be a URL"],
    [{ maxLifetime: 60 }, "maxLifetime: is not a known field"],
    [{ maxLifetimeSeconds: Number.NaN }, "maxLifetimeSeconds: must be a whole number"],
    [{ rpcUrls: { base: "http://127.0.0.1:9" } }, "rpcUrls: must be keyed by CAIP-2 id"],
    [{ assets: [{ network: NETWORK, address: USDC }] }, "assets[0].symbol: is required"],
  ]
  for (const [change, message] of cases) expect(() => guardWallet({ ...good, ...change })).toThrow(message)
})
